"""Gives Spark's scheduler the cluster's racks.

Only Spark's `YarnScheduler` looks racks up, and only a cluster manager can choose the scheduler. So a manager of a few
lines pairs that scheduler with the standalone backend. Janino, which is part of Spark, compiles it in the driver.
"""

import logging
from pathlib import Path
from typing import Any, cast

from py4j.java_gateway import JavaGateway
from pyspark import SparkContext

logger = logging.getLogger("raddle")

_WHY_NOT = "raddle.spark.whyNoRacks"

# Spark allows resource profiles only if the URL begins with spark://, and asks no manager about such a URL unless it
# has more than one line. The manager takes the line's end off again.
_MANAGER = f"""
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.*;
import org.apache.spark.scheduler.cluster.*;

public class RaddleManager implements ExternalClusterManager {{
  public boolean canCreate(String url) {{
    return url.startsWith("spark://");
  }}

  public TaskScheduler createTaskScheduler(SparkContext context, String url) {{
    context.conf().setMaster(url.trim());
    try {{
      Class.forName("org.apache.spark.deploy.yarn.SparkRackResolver")
          .getMethod("get", new Class[] {{org.apache.hadoop.conf.Configuration.class}})
          .invoke(null, new Object[] {{context.hadoopConfiguration()}});
      return (TaskScheduler) Class.forName("org.apache.spark.scheduler.cluster.YarnScheduler")
          .getConstructor(new Class[] {{SparkContext.class}}).newInstance(new Object[] {{context}});
    }} catch (ReflectiveOperationException failure) {{
      System.setProperty("{_WHY_NOT}", String.valueOf(failure.getCause() == null ? failure : failure.getCause()));
      return new TaskSchedulerImpl(context);
    }}
  }}

  public SchedulerBackend createSchedulerBackend(SparkContext context, String url, TaskScheduler scheduler) {{
    return new StandaloneSchedulerBackend((TaskSchedulerImpl) scheduler, context, new String[] {{url.trim()}});
  }}

  public void initialize(TaskScheduler scheduler, SchedulerBackend backend) {{
    ((TaskSchedulerImpl) scheduler).initialize(backend);
  }}
}}
"""


def url_with_racks(gateway: JavaGateway, master_url: str, folder: Path) -> str:
    """What to give a new context as its master. The manager's class goes in `folder`, which must outlast that."""
    jvm = gateway.jvm
    compiler = jvm.org.codehaus.janino.SimpleCompiler()
    compiler.cook(_MANAGER)
    (folder / "RaddleManager.class").write_bytes(compiler.getBytecodes().get("RaddleManager"))
    (services := folder / "META-INF/services").mkdir(parents=True)
    (services / "org.apache.spark.scheduler.ExternalClusterManager").write_text("RaddleManager\n")
    jvm.Thread.currentThread().getContextClassLoader().addURL(jvm.java.io.File(str(folder)).toURI().toURL())
    return f"{master_url}\n"


def warn_if_unknown(context: SparkContext) -> None:
    """Say why a context has no racks, as when the class that the site maps hosts with is not on its class path."""
    if why := cast(Any, context._jvm).System.getProperty(_WHY_NOT):
        logger.warning("Spark knows no racks, so no task counts as rack-local: %s", why)
