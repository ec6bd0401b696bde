"""Small jobs for the real node, and a worker that runs them."""


def job(run, memory="100Mi", **resources):
    return {"run": run, "resources": {"cpus": 0.1, "memory": memory, **resources}}


def start(installation, real_node):
    settings = {"default_image": real_node.image, "kubernetes": {"start_grace": 3}}
    installation.start_worker(real_node, settings=settings)
    return installation.client
