"""Objects in S3, through boto3 and the usual AWS settings. boto3 is imported on first use."""

import functools
import io
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

from ..errors import AccessError, InputError, MissingFileError, PassingError, one_line
from .local import explained
from .location import Entry, Location, is_hidden
from .outage import Outage, Result

_CONNECTING = threading.Lock()  # boto3's sessions are not thread-safe; its clients are
_PASSING = ("RequestTimeout", "Throttling", "ThrottlingException", "KMS.ThrottlingException")  # though they are 400s
_CREDENTIALS = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"


@functools.lru_cache(maxsize=1)
def _connect(_settings: tuple[str | None, ...]) -> tuple[Any, Any, Outage]:
    import boto3
    from botocore.config import Config

    session = boto3.Session()
    config = Config(max_pool_connections=64, connect_timeout=10, retries={"mode": "standard"})
    return session, session.client("s3", config=config), Outage()


def _connection() -> tuple[Any, Any, Outage]:
    """The session, client and server for the environment as it now is."""
    names = ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "PROFILE", "ENDPOINT_URL", "ENDPOINT_URL_S3")
    with _CONNECTING:
        return _connect(tuple(os.environ.get(f"AWS_{name}") for name in names))


@dataclass(frozen=True)
class S3Path(Location):
    """An object or prefix in a bucket."""

    bucket: str
    key: str
    remote = True

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")

    @property
    def parent(self) -> Self:
        return type(self)(self.bucket, self.key.rpartition("/")[0])

    def _child(self, name: str) -> Self:
        return type(self)(self.bucket, "/".join(part for part in (self.key, name) if part))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Servers' own words stay out: they can quote keys."""
        from boto3.exceptions import S3UploadFailedError
        from botocore import exceptions as aws

        try:
            yield
        except (aws.NoCredentialsError, aws.PartialCredentialsError, aws.ProfileNotFound) as error:
            raise InputError(f"{self}: no AWS credentials were found; {_CREDENTIALS}") from error
        except (aws.ClientError, S3UploadFailedError) as error:
            response = getattr(error, "response", None) or getattr(error.__context__, "response", {})
            code = response.get("Error", {}).get("Code", "")
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            if code == "NoSuchBucket":
                raise InputError(f"{self}: there is no bucket {self.bucket}; create it or correct the name") from None
            if status == 404:
                raise MissingFileError(f"{self}: no such object; check the address, then run again") from None
            if status >= 500 or status in (408, 429) or code in _PASSING:
                raise PassingError(f"{self}: the S3 server failed ({code}); run again when it is well") from None
            raise AccessError(f"{self}: S3 refused ({code}); check the credentials, region and policy") from None
        except (aws.ConnectionError, aws.HTTPClientError, aws.IncompleteReadError) as error:
            cause = type(error).__name__
            raise PassingError(f"{self}: S3 is out of reach ({cause}); check AWS_ENDPOINT_URL") from None
        except (aws.BotoCoreError, ValueError) as error:
            raise InputError(f"{self}: {one_line(error)}; check the AWS settings") from None

    def _ask(self, request: Callable[[Any], Result]) -> Result:
        """`request` is given the client, and is repeated while the server is away."""

        def attempt() -> Result:
            with self._explained():
                return request(client)

        with self._explained():
            _, client, outage = _connection()
        return outage.ride_out(attempt)

    def stat(self) -> Entry | None:
        if not self.key:
            return None
        try:
            head = self._ask(lambda client: client.head_object(Bucket=self.bucket, Key=self.key))
        except MissingFileError:
            return None
        if "directory" in head.get("ContentType", ""):  # some servers show folders as empty objects
            return None
        return Entry(self.name, head["ContentLength"], head["ETag"].strip('"'))

    def arrivals(self, *, hidden: bool = False) -> Iterator[tuple[Entry, float]]:
        prefix = f"{self.key}/" if self.key else ""
        query = {"Bucket": self.bucket, "Prefix": prefix}
        while True:
            page = self._ask(lambda client: client.list_objects_v2(**query))
            for item in page.get("Contents", ()):
                name = item["Key"][len(prefix) :]
                if name and not name.endswith("/") and (hidden or not is_hidden(name)):
                    yield Entry(name, item["Size"], item["ETag"].strip('"')), item["LastModified"].timestamp()
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def read(self, start: int = 0, length: int | None = None) -> bytes:
        if length == 0:
            return b""
        end = "" if length is None else start + length - 1
        span = {"Range": f"bytes={start}-{end}"} if start or length else {}
        return self._ask(lambda client: client.get_object(Bucket=self.bucket, Key=self.key, **span)["Body"].read())

    def open(self) -> BinaryIO:
        if (entry := self.stat()) is None:
            raise MissingFileError(f"{self}: no such object; check the address, then run again")
        return io.BufferedReader(_Ranges(self, entry.size), 4 << 20)

    def write(self, data: bytes) -> Entry:
        reply = self._ask(lambda client: client.put_object(Bucket=self.bucket, Key=self.key, Body=data))
        return Entry(self.name, len(data), reply["ETag"].strip('"'))

    def create(self, data: bytes) -> bool:
        from botocore.exceptions import ClientError

        def put(client: Any) -> bool:
            try:
                client.put_object(Bucket=self.bucket, Key=self.key, Body=data, IfNoneMatch="*")
            except ClientError as error:
                if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") not in (409, 412):
                    raise
                return False
            return True

        # A request whose answer was lost is repeated, so the object in the way may be ours.
        return self._ask(put) or (self.stat() is not None and self.read() == data)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with explained(tempfile.gettempdir()), tempfile.TemporaryDirectory(prefix="tapetum-") as folder:
            yield Path(folder, "scratch")

    def adopt(self, scratch: Path) -> Entry:
        self._ask(lambda client: client.upload_file(str(scratch), self.bucket, self.key))
        if (entry := self.stat()) is None:
            raise PassingError(f"{self}: the object vanished after its upload; run again")
        return entry

    def delete(self) -> None:
        self._ask(lambda client: client.delete_object(Bucket=self.bucket, Key=self.key))

    def settings(self) -> dict[str, str]:
        """What boto3 resolved, for libraries with an S3 client of their own."""
        with self._explained():
            session, client, _ = _connection()
            if (credentials := session.get_credentials()) is None:
                raise InputError(f"{self}: no AWS credentials were found; {_CREDENTIALS}")
            keys = credentials.get_frozen_credentials()
        region = client.meta.region_name
        settings = {
            "aws_access_key_id": keys.access_key,
            "aws_secret_access_key": keys.secret_key,
            "aws_session_token": keys.token,
            "aws_region": "us-east-1" if region == "aws-global" else region,
            "aws_endpoint_url": client.meta.endpoint_url,
            "aws_allow_http": str(client.meta.endpoint_url.startswith("http:")).lower(),
        }
        return {name: value for name, value in settings.items() if value}


class _Ranges(io.RawIOBase):
    """An object as a seekable stream: one request a read."""

    def __init__(self, path: S3Path, size: int) -> None:
        self._path, self._size, self._position = path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._path.read(self._position, max(0, min(len(buffer), self._size - self._position)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
