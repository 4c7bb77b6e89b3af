target_sources(shmbrokerd PRIVATE fd_store.cpp reloader.cpp status_line.cpp)
