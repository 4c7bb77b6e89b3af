// A Boost.Interprocess map of vectors that lies inside one message. Its pointers are offsets, so it reads the
// same wherever a process has mapped it. One process owns a message at a time, so it needs no mutex.
#pragma once

#include <boost/interprocess/allocators/allocator.hpp>
#include <boost/interprocess/containers/map.hpp>
#include <boost/interprocess/containers/vector.hpp>
#include <boost/interprocess/managed_external_buffer.hpp>

namespace calibration {

namespace ipc = boost::interprocess;

using Heap = ipc::managed_external_buffer;
template <class T>
using Allocator = ipc::allocator<T, Heap::segment_manager>;

using Gains = ipc::vector<float, Allocator<float>>;
using Table =
    ipc::map<int, Gains, std::less<>, Allocator<std::pair<const int, Gains>>>;  // by detector module

}  // namespace calibration
