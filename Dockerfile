# One image for the hub, the holders' agent and users' init containers.
#
#   docker build -t registry.example.org/fracspawner:0.1.0 .
#
# HUB_IMAGE is the hub's image in the version of the chart that you install, or your own build of it.
ARG HUB_IMAGE=quay.io/jupyterhub/k8s-hub:4.4.0
ARG BUILD_IMAGE=node:22-bookworm

FROM ${BUILD_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
RUN python3 -m venv /tools && /tools/bin/pip install --no-cache-dir ziglang
WORKDIR /source
COPY . .
RUN /tools/bin/pip wheel --no-cache-dir --no-deps --wheel-dir /built .
# The libraries run in users' images, whose glibc may be older than this one.
RUN make -C native portable OUT=/built PYTHON=/tools/bin/python

FROM ${HUB_IMAGE}
USER root
# The constraints keep every package that the chart's image has at its version.
RUN --mount=type=bind,from=build,source=/built,target=/built \
    pip list --format=freeze >/tmp/constraints.txt \
    && pip install --no-cache-dir --constraint /tmp/constraints.txt \
        "$(echo /built/*.whl)[kubernetes,postgresql]" \
    && package="$(python3 -c 'import fracspawner; print(*fracspawner.__path__)')" \
    && install -m 755 /built/libfracspawner*.so "$package/_native/" \
    && rm /tmp/constraints.txt
USER 1000
