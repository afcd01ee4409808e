# From the repository's root:  docker build -f infra/Dockerfile --target cpu -t tapetum:cpu .   (or --target cuda)
FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/opt/constraints.txt \
    DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    RAY_USAGE_STATS_ENABLED=0 HF_HUB_DISABLE_TELEMETRY=1 RAY_worker_niceness=0
# KubeRay's probes use wget. The rest is for the SLAM engines. The file keeps Ray from probing cloud metadata.
RUN apt-get update \
    && apt-get install -y --no-install-recommends wget xvfb libopengl0 libegl1 libglx0 libsm6 libx11-6 libxext6 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 tapetum \
    && echo '{}' > /home/tapetum/ray_bootstrap_config.yaml
COPY constraints.txt /opt/
WORKDIR /home/tapetum

FROM base AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

# PyPI's torch brings CUDA with it, so the host needs only NVIDIA's driver and container toolkit.
FROM base AS cuda
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# torch.compile needs a C compiler.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
RUN pip install torch
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install "$(echo /wheel/*.whl)[slam,cluster]"
USER 1000
CMD ["tapetum", "doctor"]

FROM base AS cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install "$(echo /wheel/*.whl)[slam,cluster]"
USER 1000
CMD ["tapetum", "doctor"]
