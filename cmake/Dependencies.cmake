# Finds Eigen, TBB and spdlog: in the build's Python packages under pip, else on the system.

if(RADDLE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()

# Sets `result` to the path of an installed distribution's file, or to "" without that distribution.
function(raddle_packaged_file result distribution name)
  set(path "")
  if(SKBUILD)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c
              "import sys, importlib.metadata as m; print(next(f.locate().resolve() for f in m.files(sys.argv[1]) if f.name == sys.argv[2]))"
              ${distribution} ${name}
      OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

macro(raddle_find_package package distribution)
  raddle_packaged_file(config ${distribution} ${package}Config.cmake)
  if(config)
    # pip's build environment moves between builds, so a cached directory must not win.
    get_filename_component(${package}_DIR "${config}" DIRECTORY)
  endif()
  find_package(${package} CONFIG REQUIRED)
endmacro()

raddle_find_package(Eigen3 cmeel-eigen)
raddle_find_package(TBB tbb-devel)
raddle_find_package(spdlog tokenspeed-spdlog)
if(RADDLE_PYTHON)
  find_package(pybind11 CONFIG REQUIRED)
endif()

# Puts the named files of a distribution among the licences of `library`. A system's library has no such files.
function(raddle_bundle_licence library distribution)
  foreach(name IN LISTS ARGN)
    raddle_packaged_file(path ${distribution} ${name})
    install(FILES ${path} DESTINATION raddle/licenses/${library})
  endforeach()
endfunction()

# Puts TBB beside `module`, so that the wheel needs no TBB on the system, and the licences of all that the wheel holds.
function(raddle_bundle_dependencies module)
  # Intel's licence allows no change to this file, so it is neither stripped nor patched.
  install(FILES $<TARGET_FILE:TBB::tbb> DESTINATION raddle RENAME libtbb.so.12)
  set_target_properties(${module} PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(DIRECTORY cmake/licenses DESTINATION raddle) # The list of libraries, and the text that Eigen's package lacks.
  raddle_bundle_licence(tbb tbb LICENSE.txt third-party-programs.txt)
  raddle_bundle_licence(spdlog tokenspeed-spdlog LICENSE.spdlog)
  raddle_bundle_licence(fmt tokenspeed-spdlog fmt.license.rst)
  raddle_bundle_licence(pybind11 pybind11 LICENSE)
  install(FILES ${RADDLE_LIBSTDCXX_LICENCE} DESTINATION raddle/licenses/libstdc++) # scripts/wheel links it in.
endfunction()
