add_library(penstock_sync STATIC)
penstock_sources(penstock_sync <spdlog/spdlog.h>)
target_link_libraries(penstock_sync PUBLIC penstock_connectors Threads::Threads PRIVATE Boost::headers Boost::json re2::re2 spdlog::spdlog)
