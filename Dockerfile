FROM python:3.11.14-slim-bookworm AS base
# Numba uses cached kernels only on the processor they were compiled for, so name one that every host has.
# x86-64-v3 lets kernels use AVX2.
ARG CPU=generic
ENV NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_DIR=/tmp/kernels \
    PATH=/opt/densewatch/bin:$PATH

FROM base AS build
WORKDIR /build
COPY pyproject.toml constraints.txt README.md ./
COPY service service
RUN python -m venv --without-pip /opt/densewatch \
    && pip --python /opt/densewatch/bin/python install --no-cache-dir --constraint constraints.txt . \
    && find /opt/densewatch/lib -type d -name tests -prune -exec rm -r {} +
RUN NUMBA_CACHE_DIR=/opt/densewatch/kernels densewatch compile
COPY deploy/docker/entrypoint.sh ./
# A checkout may have CRLF line ends, or files that only their owner can read.
RUN tr -d '\r' < entrypoint.sh > /opt/densewatch/entrypoint.sh && chmod -R a+rX /opt/densewatch

FROM base
RUN useradd --uid 10001 --user-group --no-create-home densewatch \
    && install --directory --owner densewatch --group densewatch /var/lib/densewatch
COPY --from=build /opt/densewatch /opt/densewatch
ENV DENSEWATCH_STATE_DIR=/var/lib/densewatch
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["sh", "/opt/densewatch/entrypoint.sh"]
CMD ["--help"]
