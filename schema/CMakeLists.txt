add_library(penstock_schema STATIC)
penstock_sources(penstock_schema)
target_link_libraries(penstock_schema PUBLIC fmt::fmt PRIVATE Boost::headers Boost::json re2::re2)
