# The `pave` command. The target train has PyPI's torch, which brings CUDA; demo has the CPU build.

FROM python:3.12-slim-bookworm AS source
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/pave/.venv/bin:$PATH
WORKDIR /opt/pave
COPY . .

FROM source AS train
RUN scripts/system-packages make git openssh-client rsync && make egl setup && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics
WORKDIR /data
CMD ["pave", "doctor"]

FROM source AS demo
RUN scripts/system-packages make && PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu make egl setup \
  && rm -rf /var/lib/apt/lists/*
# A container sees the host's cards among its PCI devices, and a card that torch cannot use is an error.
ENV CUDA_VISIBLE_DEVICES=-1
WORKDIR /data
CMD ["pave", "demo", "--out", "demo"]
