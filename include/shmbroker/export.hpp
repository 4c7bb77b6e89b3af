#pragma once

#include <cstddef>

/// Marks what the shared library exports. Everything else is hidden.
#define SHMBROKER_API __attribute__((visibility("default")))

// These two flags change the layout of the strings and vectors that pass between a program and the library.
// A program with one of them links only to a library that was built with it too.
#if defined(_GLIBCXX_DEBUG)
#define SHMBROKER_LAYOUT_CHECK needs_a_library_built_with_GLIBCXX_DEBUG
#elif defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
#define SHMBROKER_LAYOUT_CHECK needs_a_library_built_with_GLIBCXX_USE_CXX11_ABI_0
#endif

#ifdef SHMBROKER_LAYOUT_CHECK
namespace shmbroker {
SHMBROKER_API bool SHMBROKER_LAYOUT_CHECK() noexcept;
namespace detail {
inline const bool layouts_match = SHMBROKER_LAYOUT_CHECK();
}
}  // namespace shmbroker
#endif
