# Rendered by `dlc render`. Change the templates or the buildspec, not this file.
ARG BASE=debian:13-slim

# hadolint ignore=DL3006
FROM $BASE
# Debian's torch is for the CPU only; PyPI's brings gigabytes of CUDA.
COPY files/install-packages.sh /src/
RUN --mount=type=secret,id=ca.crt,mode=0444 --mount=type=secret,id=apt.conf,mode=0444 \
    --mount=type=secret,id=debian-mirror --mount=type=secret,id=network.env \
    /src/install-packages.sh arm64 ca-certificates python3-pip python3-torch
COPY tools-requirements.txt /src/
# hadolint ignore=SC1091
RUN --mount=type=secret,id=ca.crt,mode=0444 --mount=type=secret,id=apt.conf,mode=0444 \
    --mount=type=secret,id=debian-mirror --mount=type=secret,id=network.env \
    set -a && . /run/secrets/network.env && set +a \
    && pip install --no-cache-dir --no-deps --only-binary=:all: --target=/opt/python --requirement=/src/tools-requirements.txt
COPY converter /opt/converter
# Each run imports every architecture, and would otherwise compile them all again.
RUN python3 -m compileall -q /opt/converter
ENV PYTHONPATH=/opt/python HF_HUB_OFFLINE=1 HOME=/tmp
