# One image runs the operator, the gateways, the sidecars and Python handlers.
FROM python:3.15-slim AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY pyproject.toml requirements.txt ./
# Empty packages stand in for the source, so that an edit to it leaves this layer cached.
RUN mkdir -p runtime/agentmesh operator/agentmesh_operator \
    && touch README.md runtime/agentmesh/__init__.py operator/agentmesh_operator/__init__.py \
    && pip install --compile --constraint requirements.txt '.[operator,a2a,mcp,otel]' \
    && pip uninstall --yes agentmesh

FROM python:3.15-slim AS wheel
RUN pip install --no-cache-dir --disable-pip-version-check --root-user-action ignore hatchling
WORKDIR /src
COPY pyproject.toml README.md ./
COPY runtime runtime
COPY operator operator
RUN python -m hatchling build --target wheel

FROM dependencies
# The base image ships the standard library without bytecode, which a read-only container would compile at every start.
RUN python -m compileall -q -x 'site-packages|/tests?/' /usr/local/lib/python3.15 \
    && pip install dumb-init==1.2.5.post1 \
    && useradd --uid 65532 --user-group --no-create-home --home-dir /tmp agentmesh
COPY --from=wheel /src/dist dist
RUN pip install --compile --no-deps dist/*.whl && rm -r /src
ENV PYTHONUNBUFFERED=1
WORKDIR /app
USER 65532:65532
# Process 1 never hears a SIGTERM that comes before it has a handler, as while Python imports. Its child does.
ENTRYPOINT ["dumb-init", "--single-child", "--"]
CMD ["python", "-m", "agentmesh_operator"]
