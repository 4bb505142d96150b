FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY reconciler reconciler
COPY sql sql
COPY examples examples
RUN python -m venv --without-pip /opt/venv \
    && python -m pip --python /opt/venv/bin/python install --no-cache-dir --constraint constraints.txt '.[azure]'

FROM python:3.11-slim-bookworm
# 1000 owns the host's upload volume.
RUN python -m pip uninstall --yes pip setuptools wheel \
    && useradd --uid 1000 --user-group --no-create-home --shell /usr/sbin/nologin reconciler
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    RECONCILER_HTTP_HOST=0.0.0.0
USER 1000:1000
EXPOSE 9464
# No shell and no init in between: the daemon handles SIGTERM itself and starts no child process.
ENTRYPOINT ["reconciler"]
CMD ["run"]
