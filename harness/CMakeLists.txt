rankcheck_library(harness plain
  LINK rankcheck_oracle RapidCheck::rapidcheck $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_link_libraries(rankcheck_harness PRIVATE pugixml::pugixml)
# Compiled apart: the first brings in many of the kernel's headers and their macros, and the rest is
# large enough without the second.
foreach(folder containment ranks/scripts)
  file(GLOB apart CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER apart EXCLUDE REGEX "_test\\.cc$")
  cmake_path(GET folder FILENAME group)
  set_source_files_properties(${apart} PROPERTIES UNITY_GROUP ${group})
endforeach()
