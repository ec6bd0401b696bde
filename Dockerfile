# The worker, the dashboard and the command line.
#
# It holds no cloud auth plugin. A kubeconfig from `broker kubeconfig` needs none. For one that runs
# `aws`, `gke-gcloud-auth-plugin` or `kubelogin`, build on this image. See docs/operate/deploy.md.
FROM docker.io/library/python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY broker broker
COPY workers workers
COPY templates templates
RUN python -m venv /opt/broker \
    && /opt/broker/bin/pip install --no-cache-dir --constraint constraints.txt '.[worker]'

FROM docker.io/library/python:3.12-slim
RUN useradd --uid 10001 --no-create-home --home-dir /tmp broker
COPY --from=build /opt/broker /opt/broker
# USER and HOME serve any other uid too, such as that of a mounted kubeconfig's owner.
ENV PATH=/opt/broker/bin:$PATH USER=broker HOME=/tmp
# A number, because Kubernetes cannot tell from a name that it is not root.
USER 10001
ENTRYPOINT ["broker"]
CMD ["worker"]
