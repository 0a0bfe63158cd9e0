# A worker with its kernels compiled. From the checkout:
#   docker build -f deployments/Dockerfile -t tensorfmt-worker .
FROM python:3.11-slim

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[s3,gcs]"

# Numba's cache belongs to one CPU model. This one is any x86-64 with AVX2; on Arm, name the
# workers' own, such as neoverse-n1 with +crc.
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+crc32 NUMBA_CACHE_DIR=/opt/kernels
RUN tensorfmt compile

# Numba reads its cache only from a folder that it could also write to.
RUN useradd --create-home worker && chown -R worker /opt/kernels
USER worker
WORKDIR /home/worker
CMD ["prefect", "worker", "start", "--pool", "tensorfmt", "--type", "process"]
