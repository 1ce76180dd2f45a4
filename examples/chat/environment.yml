# What `./dev chat` needs to download its model and to tokenise.
name: lazuli-chat
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - huggingface_hub=1
  - tokenizers=0.22
