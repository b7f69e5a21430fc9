# shellcheck shell=bash disable=SC2034,SC2154
# The distribution's JUnit 5 with its three engines, on the smallest Java runtime that starts it.

"$HERE/install" packages default-jdk-headless junit5 junit4 binutils
jdk=/usr/lib/jvm/default-java
"$HERE/cluster" busybox "$root"
"$jdk/bin/jlink" --add-modules java.logging,java.management,java.xml --output "$root/java"
# Unless it is stripped, this library is half of the runtime's size.
strip "$root/java/lib/server/libjvm.so"
copy_libraries "$root" "$root"/java/lib/{libzip.so,server/libjvm.so} "$root/java/bin/java"
cp -r --parents /usr/lib/locale/C.utf8 "$root"
mkdir -p "$root/suite/lib"
for jar in junit-jupiter-{api,engine,params} junit-platform-{commons,console,engine,launcher,reporting} \
  junit-platform-suite-{api,commons,engine} junit-vintage-engine junit4 hamcrest picocli apiguardian-api \
  opentest4j{,-reporting-events,-reporting-schema} univocity-parsers; do
  cp "/usr/share/java/$jar.jar" "$root/suite/lib"
done
LC_ALL=C.UTF-8 "$jdk/bin/javac" -Xlint:all,-path -Werror -cp "$root/suite/lib/*" -d "$root/suite/classes" src/*/*.java
rm "$root/suite/classes/traps/Missing.class"
config='{"WorkingDir": "/suite", "Env": ["PATH=/java/bin:/bin", "LANG=C.UTF-8", "CLASSPATH=classes:lib/*"]}'
