FROM python:3.15-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/flyerkit
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --frozen --no-dev --extra s3 --no-install-project
COPY app app
COPY workers workers
COPY migrations migrations
RUN uv sync --frozen --no-dev --extra s3 --no-editable

FROM python:3.15-slim
COPY --from=build /opt/flyerkit /opt/flyerkit
RUN useradd --uid 1000 --create-home flyerkit && install -d -o flyerkit -m 700 /data
# The engine is compiled on first use, and the installation is read-only for this user.
ENV PATH=/opt/flyerkit/bin:$PATH FLYERKIT_DATA_DIR=/data NUMBA_CACHE_DIR=/data/compiled
USER flyerkit
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["flyerkit"]
CMD ["serve", "--host", "0.0.0.0"]
