# shellcheck shell=bash
# What `test` and `lint` share. Sourced from the repository's root. Each function fails if its
# tools cannot be had, and installs again only when the pinned versions change.

source scripts/lib.sh

here=$PWD/interop/lake
export PYTHONPYCACHEPREFIX=$tools/lake-pycache

need_python() {
    need_python_packages "$here/requirements.txt" "$tools/lake-python"
}

# Spark, from pip, has no client for S3.
need_jars() {
    jars=$tools/lake-jars
    cmp -s "$here/pom.xml" "$jars/installed" && return
    rm -rf "$jars"
    need mvn maven maven &&
        mvn -q -B -f "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars" \
            -DincludeGroupIds=org.apache.hadoop,software.amazon,org.reactivestreams >&2 &&
        cp "$here/pom.xml" "$jars/installed"
}
