#include "client/c/handles.hpp"
#include "client/c/option_text.hpp"

using namespace shmbroker::c;  // NOLINT(google-build-using-namespace)

shmb_status shmb_region_create(shmb_session* session, size_t size, shmb_release_notice notice, void* context,
                               const char* const* options, shmb_region** region) {
  static_assert(sizeof(shmb_block) == sizeof(shmbroker::ReleasedBlock) &&
                offsetof(shmb_block, hint) == offsetof(shmbroker::ReleasedBlock, hint));
  const auto tell = [=](std::span<const shmbroker::ReleasedBlock> blocks) {
    if (notice != nullptr) notice(reinterpret_cast<const shmb_block*>(blocks.data()), blocks.size(), context);
  };
  return open_handle(region, [&] {
    return given(session).create_region(size, tell, parse_options<shmbroker::RegionOptions>(options));
  });
}

void shmb_region_close(shmb_region* region) { delete region; }

void shmb_region_remove(shmb_region* region) {
  if (region != nullptr) region->remove();
  delete region;
}

shmb_status shmb_region_bytes(shmb_region* region, void** data, size_t* size) {
  return guarded([&] {
    const std::span<std::byte> bytes = given(region).bytes();
    given(size) = bytes.size();
    given(data) = bytes.data();
  });
}

shmb_status shmb_region_message(shmb_region* region, size_t offset, size_t size, uint64_t hint,
                                shmb_message* message) {
  return guarded([&] {
    shmbroker::Message& place = inside(message);
    place = given(region).message(offset, size, hint);
  });
}

shmb_status shmb_region_poll(shmb_region* region, double timeout) {
  return guarded([&] {
    return given(region).poll(seconds(timeout)) != 0 ? shmbroker::Status::ok : shmbroker::Status::timeout;
  });
}

shmb_status shmb_region_outstanding(shmb_region* region, shmb_block* blocks, size_t capacity, size_t* count) {
  return guarded([&] {
    const std::vector<shmbroker::ReleasedBlock> all = given(region).outstanding();
    given(count) = all.size();
    for (size_t index = 0; index < std::min(capacity, all.size()); ++index)
      (&given(blocks))[index] = {all[index].offset, all[index].size, all[index].hint};
  });
}

shmb_status shmb_region_is_resumed(shmb_region* region, bool* is_resumed) {
  return guarded([&] { given(is_resumed) = given(region).is_resumed(); });
}

shmb_status shmb_region_fd(shmb_region* region, int* fd) {
  return guarded([&] { given(fd) = given(region).fd(); });
}

void shmb_region_interrupt(shmb_region* region) {
  if (region != nullptr) region->interrupt();
}

void shmb_region_resume(shmb_region* region) {
  if (region != nullptr) region->resume();
}
