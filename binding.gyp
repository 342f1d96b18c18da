{
  "variables": {
    # Optional targets are built where their headers exist.
    "has_verbs": "<!(echo '#include <infiniband/verbs.h>' | ${CXX:-c++} $CPPFLAGS $CXXFLAGS -E -x c++ - >/dev/null 2>&1 && echo 1 || echo 0)",
    "has_pmix": "<!(echo '#include <pmix.h>' | ${CXX:-c++} $CPPFLAGS $CXXFLAGS $(pkg-config --cflags pmix 2>/dev/null) -E -x c++ - >/dev/null 2>&1 && echo 1 || echo 0)",
  },
  "target_defaults": {
    "include_dirs": ["<!(node -p \"require('node-addon-api').include_dir\")"],
    "defines": ["NAPI_VERSION=8", "NAPI_CPP_EXCEPTIONS", "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"],
    "cflags_cc!": ["-fno-exceptions", "-fno-rtti"],
    "cflags_cc": ["-std=gnu++17", "-Wall", "-Wextra", "-fvisibility=hidden"],
    # A Node that shares its libuv, as conda's does, has uv.h beside its own headers and not among them.
    "cflags": ["-idirafter", "<(node_root_dir)/include"],
  },
  "targets": [
    {
      "target_name": "ringwire",
      "sources": [
        "addon/kernels.cc",
        "addon/memory.cc",
        "addon/module.cc",
        "addon/pmi2.cc",
        "addon/process.cc",
        "addon/sockets.cc",
        "addon/waiting.cc",
      ],
      # Fused multiply-adds would round differently from one processor to the next.
      "cflags_cc": ["-O3", "-ffp-contract=off", "-fno-trapping-math"],
    },
  ],
  "conditions": [
    ["has_pmix==1", {
      "targets": [
        {
          "target_name": "ringwire_pmix",
          "sources": ["addon/pmix.cc"],
          "cflags_cc": ["<!@(pkg-config --cflags pmix 2>/dev/null | sed -E 's/(^| )-I/ -isystem/g')"],
          "libraries": ["<!@(pkg-config --libs pmix 2>/dev/null || echo -lpmix)"],
          # Its threads may outlive the worker that loaded it.
          "ldflags": ["-Wl,-z,nodelete"],
        },
      ],
    }],
    ["has_verbs==1", {
      "targets": [
        {
          "target_name": "ringwire_verbs",
          "sources": [
            "addon/verbs_arrays.cc",
            "addon/verbs_bundle.cc",
            "addon/verbs_device.cc",
            "addon/verbs_module.cc",
            "addon/verbs_path.cc",
          ],
          "libraries": ["-libverbs"],
        },
      ],
    }],
  ],
}
