#pragma once

#include <shmbroker/node.hpp>

namespace shmctl {

/// What a call waits for.
struct WaitWords {
  const char* key;     // for programs
  const char* phrase;  // for people
};

inline WaitWords words_for(shmbroker::WaitReason reason) {
  using shmbroker::WaitReason;
  switch (reason) {
    case WaitReason::message:
      return {"message", "a message"};
    case WaitReason::room:
      return {"room", "room in the channel"};
    case WaitReason::receivers:
      return {"receivers", "receivers"};
    case WaitReason::drain:
      return {"drain", "its messages to be taken"};
    case WaitReason::reply:
      return {"reply", "a reply"};
    case WaitReason::blocks:
      return {"blocks", "blocks of its region"};
    case WaitReason::memory:
      return {"memory", "memory"};
    case WaitReason::cap:
      return {"cap", "memory, at its cap"};
    case WaitReason::quota:
      return {"quota", "memory, at the quota or budget"};
  }
  return {"unknown", "something"};
}

}  // namespace shmctl
