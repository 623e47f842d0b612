# docker build --target cpu|gpu. The images hold the default bundle, and no torch.
FROM python:3.14-slim AS export
COPY . /src
RUN pip wheel --no-deps --wheel-dir /wheel /src \
 && pip install --no-cache-dir --constraint /src/constraints.txt "$(echo /wheel/*.whl)[cpu,train]" \
 && wlac export google-t5/t5-small --pair en-de --out /bundles/en-de

FROM python:3.14-slim AS base
COPY constraints.txt /
COPY --from=export /wheel /wheel
COPY --from=export /bundles /bundles
RUN useradd --uid 10001 --create-home wlac && install -d -o wlac -m 700 /data
# Beyond loopback, so the server starts only with WLAC_API_KEY, WLAC_KEYS_FILE or WLAC_NO_AUTH.
ENV WLAC_HOST=0.0.0.0 WLAC_PORT=8000 WLAC_BUNDLES=/bundles/en-de WLAC_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s \
 CMD python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:$WLAC_PORT/readyz')"
ENTRYPOINT ["wlac"]
CMD ["serve"]

# CUDA and cuDNN come as wheels, and the driver from the host: docker run --gpus all.
FROM base AS gpu
RUN pip install --no-cache-dir --constraint /constraints.txt "$(echo /wheel/*.whl)[gpu,postgres,tracing]"
# Some Kubernetes clusters mount the driver at /usr/local/nvidia and do not run ldconfig.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001

FROM base AS cpu
RUN pip install --no-cache-dir --constraint /constraints.txt "$(echo /wheel/*.whl)[cpu,postgres,tracing]"
USER 10001
