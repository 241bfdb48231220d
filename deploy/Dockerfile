# One image for the driver and for Dask, Dataflow and Flink workers. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t tagmine .
# The tag must be the version of apache-beam in constraints.txt.
FROM apache/beam_python3.11_sdk:2.79.0 AS beam

FROM python:3.11-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[dask]' && rm -rf /src

ENV HF_HOME=/opt/models/hub XDG_CACHE_HOME=/opt/models/cache
ARG ENCODER=siglip
COPY deploy/bake_model.py /opt/bake_model.py
RUN python /opt/bake_model.py "$ENCODER" && chmod -R a+rwX /opt/models
ENV HF_HUB_OFFLINE=1

# Dataflow and Flink start a worker through this. The Kubernetes manifests give their own commands.
ENTRYPOINT ["/opt/apache/beam/boot"]
