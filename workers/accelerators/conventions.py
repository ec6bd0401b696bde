"""The node labels in which each convention describes accelerators."""

SKYPILOT = "skypilot.co/accelerator"
COREWEAVE = "gpu.nvidia.com/class"
NEBIUS = "nebius.com/gpu-name"
AMD_PRODUCT = "amd.com/gpu.product-name"

NVIDIA_PRODUCT = "nvidia.com/gpu.product"
NVIDIA_SHARING = "nvidia.com/gpu.sharing-strategy"

KARPENTER = "karpenter.k8s.aws/instance-gpu-name"
KARPENTER_NEURON = "karpenter.k8s.aws/instance-accelerator-name"

GKE = "cloud.google.com/gke-accelerator"
GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
GKE_SHARING = "cloud.google.com/gke-gpu-sharing-strategy"
GKE_TPU = "cloud.google.com/gke-tpu-accelerator"
GKE_TOPOLOGY = "cloud.google.com/gke-tpu-topology"
