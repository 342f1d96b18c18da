// All that a verbs link has in native code: its memory, its descriptors, and a path on each rail.
// The engine's thread and the control thread each hold a handle, and it lasts until both have let go.
#pragma once

#include <functional>

#include "verbs_path.h"

namespace ringwire {

struct Bundle : Resource {
  struct Rail {
    Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel;
    std::shared_ptr<Path> path;
  };

  std::unique_ptr<char, std::function<void(char*)>> memory;
  size_t bytes = 0;
  std::vector<std::unique_ptr<Descriptor>> descriptors;
  std::vector<std::shared_ptr<Device>> devices;

  // Guards what follows.
  std::mutex mutex;
  std::vector<Rail> rails;
  bool closed = false;
};

}  // namespace ringwire
