# yaml-language-server: $schema=buildspec.schema.json
version: 1
target: cuda
platform: linux/amd64
cuda:
  version: 13.2
  architectures: [T4, A100, A10G, L4, L40S, H100, B200, B300, RTX-PRO-6000]
matrix:
  default: {gpus: 1}
  backend-sampling:
    gpus: 1
    env: {LLAMA_ARG_BACKEND_SAMPLING: 1}
  # ggml presents one GPU as two devices.
  two-devices:
    gpus: 1
    env: {GGML_CUDA_DEVICES: 2}
  two-devices-backend-sampling:
    gpus: 1
    env: {GGML_CUDA_DEVICES: 2, LLAMA_ARG_BACKEND_SAMPLING: 1}
