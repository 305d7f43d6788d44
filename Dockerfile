# One image for every role. The command picks the role.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /src
COPY . .
RUN python3 -m venv /opt/opsgym \
    && /opt/opsgym/bin/pip install --no-cache-dir --constraint constraints.txt '.[otel]' \
    && /opt/opsgym/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home opsgym && install --directory --owner opsgym /data
COPY --from=build /opt/opsgym /opt/opsgym
# Nobody is let in until `opsgym keys create` has been run, or `--open` is given.
ENV PATH=/opt/opsgym/bin:$PATH PYTHONUNBUFFERED=1 OPSGYM_ACCESS=keys OPSGYM_DATA_DIR=/data
USER 10001
EXPOSE 8000
ENTRYPOINT ["opsgym"]
CMD ["serve", "--host", "0.0.0.0"]
