# GKE mounts NVIDIA's driver here, and leaves it to the image to look. CUDA's own images do.
if [ -d /usr/local/nvidia/lib64 ]; then
  export PATH="$PATH:/usr/local/nvidia/bin"
  export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64"
fi
