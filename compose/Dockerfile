# The hub's image for compose.yaml: the hub, its proxy, the service and the cards' agents.
ARG HUB_IMAGE=quay.io/jupyterhub/jupyterhub:5
ARG BUILD_IMAGE=node:22-bookworm

FROM ${BUILD_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
RUN python3 -m venv /tools && /tools/bin/pip install --no-cache-dir ziglang
WORKDIR /source
COPY . .
RUN /tools/bin/pip wheel --no-cache-dir --no-deps --wheel-dir /built .
# The libraries and the keeper run in users' images, whose glibc may be older than this one.
RUN make -C native portable OUT=/built PYTHON=/tools/bin/python \
    && make -C native/keeper OUT=/built CFLAGS="-O2 -s" \
        CC="/tools/bin/python -m ziglang cc -target $(uname -m)-linux-gnu.2.17"

FROM ${HUB_IMAGE}
RUN --mount=type=bind,from=build,source=/built,target=/built \
    python3 -m pip install --no-cache-dir "$(echo /built/*.whl)[docker]" "jupyterhub<6" \
    && package="$(python3 -c 'import fracspawner; print(*fracspawner.__path__)')" \
    && install -m 755 /built/libfracspawner*.so /built/keeper "$package/_native/"
