# The first preset that a node matches is its own. networks.py describes the fields.
# The values are from each provider's documentation. None has run on real hardware.

eks:
  resource: vpc.amazonaws.com/efa
  topology: zone
  envs: {FI_PROVIDER: efa}

coreweave:
  labels: [ib.coreweave.cloud/*, backend.coreweave.cloud/*]
  resource: rdma/ib
  amount: 1
  envs: {NCCL_IB_HCA: ibp, NCCL_SOCKET_IFNAME: eth0, UCX_TLS: tcp, UCX_NET_DEVICES: eth0}

together:
  resource: nvidia.com/rdma_ib
  envs: &mellanox
    NCCL_IB_HCA: mlx5
    UCX_NET_DEVICES: mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1,mlx5_4:1,mlx5_5:1,mlx5_6:1,mlx5_7:1

nebius:
  labels: [topology.nebius.com/gpu-cluster-id, nebius.com/gpu*]
  envs: *mellanox

oci:
  labels: [oci.oraclecloud.com/rdma.*]
  whole_node: true
  envs:
    NCCL_IB_HCA: mlx5
    NCCL_IB_GID_INDEX: "3"
    NCCL_IB_TC: "41"
    NCCL_SOCKET_IFNAME: eth0
    UCX_TLS: tcp
    UCX_NET_DEVICES: eth0
  pod_config:
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      volumes: [{name: broker-infiniband, hostPath: {path: /dev/infiniband}}]
      containers:
        - securityContext: {privileged: true}
          volumeMounts: [{name: broker-infiniband, mountPath: /dev/infiniband}]

gke-a3-ultra:
  labels: [node.kubernetes.io/instance-type=a3-ultragpu-8g]
  whole_node: true
  envs: &gib
    NCCL_NET: gIB
    NCCL_CROSS_NIC: "0"
    NCCL_NET_GDR_LEVEL: PIX
    NCCL_P2P_NET_CHUNKSIZE: "131072"
    NCCL_NVLS_CHUNKSIZE: "524288"
    NCCL_IB_ADAPTIVE_ROUTING: "1"
    NCCL_IB_QPS_PER_CONNECTION: "4"
    NCCL_IB_TC: "52"
    NCCL_IB_FIFO_TC: "84"
    NCCL_TUNER_CONFIG_PATH: /usr/local/gib/configs/tuner_config_a3u.txtpb
  pod_config: &gke-interfaces
    metadata:
      annotations:
        networking.gke.io/default-interface: eth0
        networking.gke.io/interfaces: >-
          [{"interfaceName": "eth0", "network": "default"},
          {"interfaceName": "eth1", "network": "gvnic-1"},
          {"interfaceName": "eth2", "network": "rdma-0"},
          {"interfaceName": "eth3", "network": "rdma-1"},
          {"interfaceName": "eth4", "network": "rdma-2"},
          {"interfaceName": "eth5", "network": "rdma-3"},
          {"interfaceName": "eth6", "network": "rdma-4"},
          {"interfaceName": "eth7", "network": "rdma-5"},
          {"interfaceName": "eth8", "network": "rdma-6"},
          {"interfaceName": "eth9", "network": "rdma-7"}]
    spec:
      volumes:
        - {name: broker-nvidia, hostPath: {path: /home/kubernetes/bin/nvidia}}
        - {name: broker-gib, hostPath: {path: /home/kubernetes/bin/gib}}
      containers:
        - volumeMounts:
            - {name: broker-nvidia, mountPath: /usr/local/nvidia, readOnly: true}
            - {name: broker-gib, mountPath: /usr/local/gib, readOnly: true}

gke-a4:
  labels: [node.kubernetes.io/instance-type=a4-highgpu-8g]
  whole_node: true
  envs:
    <<: *gib
    NCCL_TUNER_CONFIG_PATH: /usr/local/gib/configs/tuner_config_a4.txtpb
  pod_config: *gke-interfaces

# The usual names on AKS and on clusters of one's own.
rdma-shared:
  resource: rdma/shared_ib
  amount: 1

rdma:
  resource: rdma/ib
