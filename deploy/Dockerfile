# One image for the driver and for Dask, Dataflow and Flink workers. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t tagmine .
# The tag must be the version of apache-beam in constraints.txt.
FROM apache/beam_python3.14_sdk:2.79.0 AS beam

# The driver uploads this jar to Flink, and needs no Java itself.
FROM maven:3.10-eclipse-temurin-25 AS flink
WORKDIR /src
COPY deploy/pom.xml .
RUN mvn -B -q -P flink -Dto=/opt package

FROM python:3.14-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=flink /opt/beam-flink.jar /opt/beam-flink.jar
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[dask,gcp]' && rm -rf /src

ENV HF_HOME=/opt/models/hub XDG_CACHE_HOME=/opt/models/cache
ARG ENCODER=siglip
COPY deploy/bake_model.py /opt/bake_model.py
RUN python /opt/bake_model.py "$ENCODER" && chmod -R a+rwX /opt/models
ENV HF_HUB_OFFLINE=1
# FAISS's idle threads would spin, on cores that other tasks need.
ENV OMP_WAIT_POLICY=PASSIVE

# Dataflow starts a worker through this. The Kubernetes manifests give their own commands.
ENTRYPOINT ["/opt/apache/beam/boot"]
