"""The same command on Spark's local master, through Beam's job server. `make test-slow` runs it."""

import psutil
from clusters import ON_A_CLUSTER, beam_jar, downloaded, storage, vectors_job
from jobs import TAGMINE, assert_same_keywords, program, without_progress
from loopback import wait_until

pytestmark = ON_A_CLUSTER


def test_spark_gives_the_local_keywords_and_its_job_server_is_stopped(inputs, local_vectors, tmp_path):
    spark = ["--runner", "SparkRunner", "--spark_job_server_jar", beam_jar("spark")]
    java = ["--job_server_java_launcher", program("java"), "--job_server_jvm_property=-XX:TieredStopAtLevel=1"]
    with storage(tmp_path, inputs) as net:
        driver = net.start(
            "job", TAGMINE, *vectors_job("spark"), *spark, *java, environment={"SPARK_LOCAL_IP": "127.0.0.1"}
        )

        def job_servers():
            return [child for child in psutil.Process(driver.pid).children() if child.name() == "java"]

        wait_until(lambda: driver.poll() is not None or job_servers(), pause=0.5)
        assert driver.poll() is None, net.log("job")
        [server] = job_servers()
        assert driver.wait(400) == 0, net.log("job")
        assert not server.is_running()
        assert without_progress(net.log("job"))[0].startswith("Reference ")
        assert_same_keywords(downloaded(net, "spark"), local_vectors)
