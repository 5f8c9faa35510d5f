# From the project's root: docker build -f deploy/Dockerfile -t nsq-scheduler .

FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/nsq-scheduler && /opt/nsq-scheduler/bin/pip install --no-cache-dir '/source[postgres]'

FROM python:3.11-slim
COPY --from=build /opt/nsq-scheduler /opt/nsq-scheduler
RUN useradd --uid 10001 --create-home --home-dir /var/lib/nsq-scheduler nsq-scheduler
USER 10001
WORKDIR /var/lib/nsq-scheduler
# A published port cannot reach the container's loopback. So the daemon needs API_TOKEN.
ENV PATH=/opt/nsq-scheduler/bin:$PATH HOST=0.0.0.0 PORT=9937
EXPOSE 9937
HEALTHCHECK --interval=10s --start-period=30s CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['PORT'])); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["nsq-scheduler"]
CMD ["serve"]
