# One GPU node of each provider, written from its documentation. None was taken from a cluster.
# `model` is what `broker gpus` must show, and `autoscaler` is the setting that the manual gives.
gke:
  autoscaler: gke
  model: A100
  has: {nvidia.com/gpu: "2"}
  labels:
    cloud.google.com/gke-accelerator: nvidia-tesla-a100
    cloud.google.com/gke-gpu: "true"
    cloud.google.com/gke-nodepool: gpus
    node.kubernetes.io/instance-type: a2-highgpu-2g
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
gke-autopilot:
  autoscaler: gke
  model: L4
  spot: true
  has: {nvidia.com/gpu: "2"}
  labels:
    cloud.google.com/gke-accelerator: nvidia-l4
    cloud.google.com/gke-accelerator-count: "2"
    cloud.google.com/gke-spot: "true"
    node.kubernetes.io/instance-type: g2-standard-24
  taints:
    - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
    - {key: cloud.google.com/gke-spot, value: "true", effect: NoSchedule}
eks-karpenter:
  autoscaler: karpenter
  model: A100-80GB
  has: {nvidia.com/gpu: "8"}
  labels:
    karpenter.k8s.aws/instance-gpu-name: a100
    karpenter.k8s.aws/instance-gpu-count: "8"
    karpenter.k8s.aws/instance-gpu-memory: "81920"
    karpenter.k8s.aws/instance-gpu-manufacturer: nvidia
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: p4de.24xlarge
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
eks-auto-mode:
  autoscaler: karpenter
  model: L40S
  spot: true
  has: {nvidia.com/gpu: "4"}
  labels:
    eks.amazonaws.com/compute-type: auto
    eks.amazonaws.com/instance-gpu-name: l40s
    eks.amazonaws.com/instance-gpu-count: "4"
    eks.amazonaws.com/instance-gpu-memory: "45776"
    karpenter.sh/capacity-type: spot
    node.kubernetes.io/instance-type: g6e.12xlarge
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
aks:
  autoscaler: generic
  model: V100
  spot: true
  has: {nvidia.com/gpu: "2"}
  labels:
    kubernetes.azure.com/accelerator: nvidia
    kubernetes.azure.com/agentpool: gpunp
    kubernetes.azure.com/scalesetpriority: spot
    node.kubernetes.io/instance-type: Standard_NC12s_v3
  taints:
    - {key: sku, value: gpu, effect: NoSchedule}
    - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
aks-auto-provisioning:
  autoscaler: karpenter
  model: T4
  has: {nvidia.com/gpu: "4"}
  labels:
    karpenter.azure.com/sku-gpu-name: T4
    karpenter.azure.com/sku-gpu-count: "4"
    karpenter.azure.com/sku-gpu-manufacturer: nvidia
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: Standard_NC64as_T4_v3
coreweave:
  autoscaler: coreweave
  model: H100
  has: {nvidia.com/gpu: "8"}
  labels:
    gpu.nvidia.com/class: H100_NVLINK_80GB
    gpu.nvidia.com/count: "8"
    gpu.nvidia.com/model: H100_NVLINK_80GB
    node.kubernetes.io/instance-type: gd-8xh100ib-i128
nebius:
  autoscaler: nebius
  model: H200
  has: {nvidia.com/gpu: "8"}
  labels:
    nebius.com/gpu-name: H200
    node.kubernetes.io/instance-type: gpu-h200-sxm
openshift:
  autoscaler: generic
  model: B300
  has: {nvidia.com/gpu: "8"}
  labels:
    node.openshift.io/os_id: rhcos
    nvidia.com/gpu.product: NVIDIA-B300-SXM6-AC
    nvidia.com/gpu.count: "8"
    nvidia.com/gpu.sharing-strategy: none
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
konduktor:
  autoscaler: generic
  model: B200
  has: {nvidia.com/gpu: "2"}
  labels: {nvidia.com/gpu.product: NVIDIA-B200}
  taints:
    - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
    - {key: trainy.ai/accelerator-profile, value: b200-2, effect: NoSchedule}
amd:
  autoscaler: generic
  model: MI300X
  has: {amd.com/gpu: "8"}
  labels: {amd.com/gpu.product-name: AMD_Instinct_MI300X_VF}
  taints: [{key: amd.com/gpu, effect: NoSchedule}]
