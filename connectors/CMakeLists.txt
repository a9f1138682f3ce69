add_library(penstock_connectors STATIC)
penstock_sources(penstock_connectors)
target_link_libraries(penstock_connectors
  PUBLIC penstock_schema
  PRIVATE Boost::headers Boost::json Boost::url libpqxx::pqxx PkgConfig::libpq PkgConfig::libsodium PkgConfig::mysqlclient
          PkgConfig::zstd re2::re2 ${SOCI_CORE} ${SOCI_POSTGRESQL} ZLIB::ZLIB)
# SOCI does not export the type information that this check needs.
set_source_files_properties(state/task_store.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=vptr)
