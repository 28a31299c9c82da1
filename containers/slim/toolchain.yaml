format: 1
description: enginesmith itself, for surgery and the built-in converter
pins:
  python: 3.14
  numpy: 2.6
glibc: 2.28
requirements: [filelock, h5py, invoke, jinja2, platformdirs, protobuf, pydantic, pyyaml, rich]
