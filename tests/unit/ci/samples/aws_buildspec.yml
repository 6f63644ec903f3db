account_id: &ACCOUNT_ID <set-$ACCOUNT_ID-in-environment>
prod_account_id: &PROD_ACCOUNT_ID 999988887777
region: &REGION <set-$REGION-in-environment>
framework: &FRAMEWORK llamacpp
version: &VERSION 2.10
arch_type: x86

repository_info:
  serving: &SERVING
    image_type: inference
    root: !join [teams/, *FRAMEWORK]
    repository_name: &NAME !join [pr, "-", *FRAMEWORK]
    repository: !join [*ACCOUNT_ID, .dkr.ecr., *REGION, .amazonaws.com/, *NAME]
    release_repository: !join [*PROD_ACCOUNT_ID, .dkr.ecr.us-west-2.amazonaws.com/, *FRAMEWORK]

context:
  notice:
    source: ../NOTICE
    target: NOTICE
  serving_files: &SERVING_FILES
    settings:
      source: artifacts/settings.ini
      target: etc/settings.ini

images:
  Cpu:
    <<: *SERVING
    build: true
    device_type: &DEVICE cpu
    python_version: py3
    image_size_baseline: 100
    tag: !join [*VERSION, "-", *DEVICE]
    docker_file: !join [docker/Dockerfile., *DEVICE]
    target: sagemaker
    labels:
      com.example.Team: Search
    context:
      <<: *SERVING_FILES
    test_configs:
      test_platforms:
        - sanity
        - sagemaker-local
  Gpu:
    <<: *SERVING
    build: "True"
    device_type: &DEVICE gpu
    cuda_version: &CUDA cu130
    python_version: py3
    image_size_baseline: 4000
    tag: !join [*VERSION, "-", *DEVICE, "-", *CUDA]
    docker_file: !join [docker/Dockerfile., *DEVICE]
