# shellcheck shell=sh disable=SC2154
# Java does not read the proxy's variables.
proxy=${https_proxy#http://}
host=${proxy%:*} port=${proxy##*:}
export JAVA_TOOL_OPTIONS="-Dhttp.proxyHost=$host -Dhttp.proxyPort=$port -Dhttps.proxyHost=$host -Dhttps.proxyPort=$port"

# with_maven PROGRAM...
# Running the tests fetches just what they need. Where they cannot run without the source, Maven is asked for a list.
with_maven() {
    for protocol in http https; do
        echo "<proxy><id>$protocol</id><protocol>$protocol</protocol><host>$host</host><port>$port</port>"
        echo "<nonProxyHosts>localhost|127.0.0.1</nonProxyHosts></proxy>"
    done | { echo "<settings><proxies>" && cat && echo "</proxies></settings>"; } >"$scratch/settings.xml"
    set -- "$@" --batch-mode --settings "$scratch/settings.xml"
    "$@" test -Dmaven.test.failure.ignore=true || "$@" dependency:go-offline
}

# with_gradle PROGRAM...
with_gradle() {
    cat >"$scratch/fetch.gradle" <<'END'
allprojects { project ->
    project.tasks.create("fetchDependencies").doLast {
        project.configurations.findAll { it.canBeResolved && it.name =~ /Classpath$|rocessor$|^jacoco/ }.each {
            it.incoming.artifactView { view -> view.componentFilter { !it.hasProperty("projectPath") } }.files.files
        }
    }
}
END
    "$@" --no-daemon --console=plain --init-script "$scratch/fetch.gradle" fetchDependencies
}
