# Embeds these files in the program as raw string literals.
foreach(asset console/page.html config/task.schema.json config/template.yaml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
  file(READ ${asset} content)
  file(CONFIGURE OUTPUT assets/${asset}.inc CONTENT "R\"asset(@content@)asset\"" @ONLY)
endforeach()

add_library(penstock_runner STATIC)
penstock_sources(penstock_runner <spdlog/spdlog.h>)
get_target_property(sources penstock_runner SOURCES)
list(FILTER sources EXCLUDE REGEX /main.cpp$)
set_target_properties(penstock_runner PROPERTIES SOURCES "${sources}")
target_include_directories(penstock_runner PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(penstock_runner SYSTEM PRIVATE ${HTTPLIB_INCLUDE})
target_compile_definitions(penstock_runner PRIVATE PENSTOCK_VERSION="${PROJECT_VERSION}")
target_link_libraries(penstock_runner
  PUBLIC penstock_sync
  PRIVATE Boost::headers Boost::json Boost::program_options re2::re2 spdlog::spdlog yaml-cpp::yaml-cpp)

add_executable(penstock main.cpp)
target_link_libraries(penstock PRIVATE penstock_runner)
