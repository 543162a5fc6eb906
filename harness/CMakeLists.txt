rankcheck_library(harness plain
  LINK rankcheck_oracle RapidCheck::rapidcheck $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_link_libraries(rankcheck_harness PRIVATE pugixml::pugixml)
# Compiled apart, since it brings in many of the kernel's headers and their macros.
file(GLOB containment CONFIGURE_DEPENDS containment/*.cc)
set_source_files_properties(${containment} PROPERTIES UNITY_GROUP containment)
