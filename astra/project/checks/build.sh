# shellcheck shell=sh disable=SC2154
# What is built before a check runs. Each function starts in the project's folder, builds only what has changed, and
# ends in the folder where the tests are to run. editable.sh is read first.

# Sets $build to this project's own folder outside the workspace. One that an earlier start of the container left is
# emptied, since its files may have been restored with new times, and would then pass for up to date.
open_build() {
    build=/tmp/astra-build/$(pwd | md5sum | cut -c1-12)
    started=$(cat /etc/hostname; cut -d' ' -f22 /proc/1/stat)
    [ "$(cat "$build.started" 2>/dev/null)" = "$started" ] || rm -rf "$build" "$build".*
    mkdir -p "$build" && echo "$started" >"$build.started"
    echo 'Signature: 8a477f597d28d172789f06886806bc55' >/tmp/astra-build/CACHEDIR.TAG
    # nproc counts the host's processors, and that many compilers would run out of memory.
    jobs=$(awk '$1 != "max" { print int(($1 + $2 - 1) / $2) }' /sys/fs/cgroup/cpu.max 2>/dev/null)
    jobs=${jobs:-2}
}

# Runs a command with its output in $build.log, and shows the end of that only if the command fails.
quietly() {
    "$@" >"$build.log" 2>&1 && return
    tail -n 60 "$build.log"
    return 1
}

no_tests() {
    echo "No tests were found. Name the project's check with --verify."
    return 1
}

# build_cmake OPTION...
build_cmake() {
    open_build
    # CMake 4 refuses a project that asks for a version before 3.5, unless it is told to go on.
    export CMAKE_POLICY_VERSION_MINIMUM=3.5
    # FetchContent has no network here, so it is pointed at the system's packages.
    set -- -DFETCHCONTENT_TRY_FIND_PACKAGE_MODE=ALWAYS "$@"
    if [ -d /usr/src/googletest ]; then
        for name in GOOGLETEST GTEST; do set -- "-DFETCHCONTENT_SOURCE_DIR_$name=/usr/src/googletest" "$@"; done
    fi
    { quietly configure_cmake "$@" || name_missing_part; } &&
        quietly cmake --build "$build" --parallel "$jobs" && cd "$build" || return
}

# A clone without its submodules lacks the GoogleTest that a project bundles. The system's then stands in for it.
configure_cmake() {
    cmake -S . -B "$build" "$@" && return
    grep -q add_subdirectory "$build.log" && [ -d /usr/include/gmock ] || return
    cat >"$build.cmake" <<'END'
include_guard(GLOBAL)
macro(add_subdirectory source)
  get_filename_component(astra_source "${source}" ABSOLUTE)
  if(EXISTS "${astra_source}/CMakeLists.txt" OR NOT astra_source MATCHES "/(g|google)(test|mock)[-.0-9]*$")
    _add_subdirectory("${source}" ${ARGN})
  elseif(NOT TARGET gtest)
    file(TOUCH "${CMAKE_BINARY_DIR}/astra-empty.cc")
    foreach(astra_name gtest gtest_main gmock gmock_main)
      add_library(${astra_name} STATIC "${CMAKE_BINARY_DIR}/astra-empty.cc")
      set_target_properties(${astra_name} PROPERTIES OUTPUT_NAME astra_${astra_name})
      target_compile_features(${astra_name} PUBLIC cxx_std_14)
      target_link_libraries(${astra_name} PUBLIC -l${astra_name} -lgmock -lgtest -pthread)
      add_library(GTest::${astra_name} ALIAS ${astra_name})
    endforeach()
  endif()
endmacro()
END
    cmake -S . -B "$build" "-DCMAKE_PROJECT_INCLUDE=$build.cmake" "$@"
}

# Fails, and says so if the log shows that a folder of the project's build is missing or empty.
name_missing_part() {
    tr -s ' \n' ' ' <"$build.log" | grep -Eq -e 'not an existing directory|does not contain a CMakeLists|no meson\.build' \
        -e 'Nonexistent build file|Neither a subproject directory|is the internet available' &&
        echo "A folder that the build needs is missing or empty. If it is a bundled library, fetch it first, as with" \
            "'git submodule update --init' or 'meson subprojects download'. Or name another check with --verify."
    return 1
}

# build_for_ctest TEST_FOLDER TARGET OPTION...
build_for_ctest() {
    place=$1 target=$2
    shift 2
    build_cmake "$@" &&
        { [ -z "$target" ] || quietly cmake --build "$build" --parallel "$jobs" --target "$target"; } &&
        cd "$build/$place" &&
        { ctest -N | grep -q 'Total Tests: [1-9]' || no_tests; }
}

# build_meson OPTION...
build_meson() {
    open_build
    { [ -e "$build/build.ninja" ] || quietly meson setup "$build" "$@" || name_missing_part; } &&
        quietly meson compile -C "$build" -j "$jobs" &&
        cd "$build" &&
        { meson introspect --tests . | grep -q '"name"' || no_tests; }
}

# Builds in a copy, because autotools rewrite files that many projects track, and not all can build anywhere else.
build_autotools() {
    open_build
    find_sources -type f -exec md5sum {} + >"$build.new"
    cut -c35- "$build.new" >"$build.names"
    if [ -s "$build.old" ] && ! cut -c35- "$build.old" | grep -qvxFf "$build.names"; then
        grep -vxFf "$build.old" "$build.new" | cut -c35- >"$build.changed"
        [ ! -s "$build.changed" ] || tar -cf - -T "$build.changed" | tar -xmf - -C "$build" || return
        cd "$build" || return
    else
        rm -rf "$build" "$build.old" && mkdir "$build" && tar -cf - --exclude=.git . | tar -xf - -C "$build" &&
            cd "$build" && quietly configure_copy || return
    fi
    mv "$build.new" "$build.old"
    quietly make -j "$jobs"
}

configure_copy() {
    if [ -f configure ]; then
        # A checkout's files are written in no useful order, and make would want to generate the shipped ones again.
        touch -d "@$(($(stat -c %Y configure) + 5))" "$build.checkout"
        find . -type f ! -newer "$build.checkout" -exec touch -r configure {} +
    elif [ -f autogen.sh ]; then
        NOCONFIGURE=1 sh autogen.sh || autoreconf -fi || return
    else
        autoreconf -fi || return
    fi
    has_old_build=$(ls config.status 2>/dev/null)
    chmod +x configure && run_configure && { [ -z "$has_old_build" ] || make clean; }
}

# GCC 14 refuses the old C of many of configure's probes, which then take a function for missing and silently build
# without it. So the probes get a lenient compiler, while the project's own code gets the usual one.
run_configure() (
    if gcc -fpermissive -Werror -fsyntax-only -xc - </dev/null 2>/dev/null; then
        mkdir -p "$build.bin"
        printf '#!/bin/sh\nexec %s -fpermissive "$@"\n' "$(command -v gcc)" >"$build.bin/gcc"
        chmod +x "$build.bin/gcc"
        PATH=$build.bin:$PATH
    fi
    ./configure
)

# Runs find over the files that a Python project's compiled parts are made from.
find_compiled_sources() {
    find_sources \( -path ./build -o -path ./target \) -prune -o -type f \( -name '*.[ch]' -o -name '*.[ch]pp' \
        -o -name '*.[ch]xx' -o -name '*.cc' -o -name '*.hh' -o -name '*.inc' -o -name '*.in' -o -name '*.pyx' \
        -o -name '*.px[di]' -o -name '*.rs' -o -name '*.f' -o -name '*.[fF]90' -o -name '*.i' -o -name '*.cmake' \
        -o -name CMakeLists.txt -o -name meson.build -o -name Cargo.toml -o -name 'setup.*' -o -name '*build*.py' \
        -o -name pyproject.toml -o -name "$compiled_modules" \) "$@"
}

# build_python [PATTERN]
# Builds a Python project's extensions again, or its tests would pass against those that were built before an edit.
# PATTERN names more files that are compiled.
build_python() {
    compiled_modules=${1:-}
    open_build
    if [ -e "$build.old" ]; then
        find_compiled_sources -exec md5sum {} + | cmp -s - "$build.old" && return
    elif [ ! -d "$builders" ]; then
        # Without a setup, what was built is the image's or the user's. It may have taken long, and can be trusted.
        built=$(find_sources -name '*.so' -exec ls -t {} + | head -n 1)
        [ -n "$built" ] || command -v cc >/dev/null || return 0
        [ -z "$built" ] || [ -n "$(find_compiled_sources -newer "$built" -print)" ] || return 0
    fi
    : >"$build.old"
    quietly build_in_place compile_extensions || return
    # An extension that is declared optional fails to compile without failing the build, and the old one stays.
    # An error in a file that is not the project's comes from a build that probes the compiler.
    grep -E '^ *[^ :]+:[0-9]+:[0-9]+: (fatal )?error' "$build.log" | while IFS=': ' read -r file rest; do
        [ ! -f "./${file#"$PWD"/}" ] || echo "$file:$rest"
    done | grep . && return 1
    find_compiled_sources -exec md5sum {} + >"$build.old"
}

compile_extensions() (
    export CYTHON_FORCE_REGEN=1
    if [ -d "$builders" ]; then
        install_offline --verbose --editable .
    elif [ -f setup.py ]; then
        python3 setup.py build_ext --inplace --force --build-temp "$build/temp" --build-lib "$build/lib"
    else
        install_offline --verbose --no-build-isolation --editable .
    fi
)
