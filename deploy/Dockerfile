# One image for the scheduler, the workers and the job. From the repository's root:
#   docker build -f deploy/Dockerfile -t distsel:0.1.0 .
FROM python:3.11.12-slim-bookworm AS base
# numba's code is for one kind of processor, so the image names one that all its machines have. On ARM, or on x86
# without AVX2, build with --build-arg CPU=generic.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=

FROM base AS build
WORKDIR /source
ENV PIP_CONSTRAINT=/source/constraints.txt PIP_NO_CACHE_DIR=1
COPY deploy/constraints.txt ./
COPY pyproject.toml README.md LICENSE* ./
COPY distsel distsel
# Without isolation the build backend is the pinned one too.
RUN python -m venv /opt/distsel \
    && /opt/distsel/bin/pip install hatchling \
    && /opt/distsel/bin/pip install --no-build-isolation ".[s3,delta,iceberg]"
# The kernels are saved inside the installed package.
COPY deploy/compile_kernels.py /compile/
RUN /opt/distsel/bin/python /compile/compile_kernels.py

FROM base
RUN useradd --uid 10001 --no-create-home --home-dir /tmp distsel
COPY --from=build /opt/distsel /opt/distsel

# Only /tmp need be writable, whichever user runs the container. Any kernel that the image lacks is kept there.
ENV PATH=/opt/distsel/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    PYTHONUNBUFFERED=1

# Dask's own trim threshold slows NumPy threefold; its nanny prefers the values in its environment.
# Tasks are sized to fit, and a paused worker has nothing that it could free.
ENV MALLOC_TRIM_THRESHOLD_=67108864 \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False

USER 10001
WORKDIR /tmp
CMD ["distsel", "--help"]
