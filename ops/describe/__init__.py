"""Place descriptors: from a frame to tokens, a VLAD vector and local features."""
