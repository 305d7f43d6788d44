# One image for every role. The command picks the role.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /src
COPY . .
RUN python3 -m venv /opt/opsgym && /opt/opsgym/bin/pip install --no-cache-dir -c constraints.txt .

FROM ${BASE}
RUN useradd --uid 10001 --create-home opsgym
COPY --from=build /opt/opsgym /opt/opsgym
ENV PATH=/opt/opsgym/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
EXPOSE 8000
ENTRYPOINT ["opsgym"]
CMD ["serve", "--host", "0.0.0.0"]
