"""Pieces of job files and worker configs."""


def admin(spec):
    return f"kubernetes: {{pod_config: {{spec: {{{spec}}}}}}}\n"


def own(settings):
    return f"config: {{kubernetes: {{{settings}}}}}\n"


def spec(fields):
    return own(f"pod_config: {{spec: {{{fields}}}}}")


def main(fields):
    return spec(f"containers: [{{{fields}}}]")
