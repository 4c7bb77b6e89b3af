# CMake reads this file into the build of an old release. Without optimisation, much of that build's time goes
# into reading the standard headers, so they are compiled once for each of the two large targets.
function(precompile_standard_headers)
  foreach(target shmbroker shmctl)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <atomic> <chrono> <deque> <filesystem> <fstream> <functional> <iostream> <map> <memory> <mutex>
      <optional> <set> <span> <sstream> <string> <thread> <variant> <vector>)
  endforeach()
endfunction()

# The targets exist only at the end of the release's CMakeLists.txt.
cmake_language(DEFER CALL precompile_standard_headers)
