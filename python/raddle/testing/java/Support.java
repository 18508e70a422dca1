package raddle;

import java.lang.invoke.MethodHandles;
import java.lang.reflect.Field;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.hadoop.yarn.webapp.WebApp;

/** Waiting, and what it takes for several daemons to share one JVM. */
final class Support {
  private static final long PATIENCE_SECONDS = 120;

  private Support() {}

  static void await(String what, Callable<Boolean> condition) throws Exception {
    long start = System.nanoTime();
    while (!condition.call()) {
      if (TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - start) > PATIENCE_SECONDS) {
        throw new TimeoutException("waited " + PATIENCE_SECONDS + " s for " + what);
      }
      Thread.sleep(10);
    }
  }

  /**
   * Ties a web server to its own pages. Guice keeps them in a static field, so that otherwise every
   * server would show those of the last one to start.
   */
  static void pinPages(WebApp app) throws Exception {
    // By reflection, since the names of Jetty's and Guice's classes are shaded.
    Object handler = get(get(get(app, "httpServer"), "webAppContext"), "_servletHandler");
    Object holder = handler.getClass().getMethod("getFilter", String.class).invoke(handler, "guice");
    Object filter = holder.getClass().getMethod("getFilter").invoke(holder);
    set(filter, "injectedPipeline", get(get(app, "guiceFilter"), "injectedPipeline"));
  }

  /** Loads our class of that name in the package of a neighbour. The classpath has it after Hadoop's. */
  static void replace(String name, Class<?> neighbour) throws Exception {
    String file = neighbour.getPackageName().replace('.', '/') + "/" + name + ".class";
    var copies = Collections.list(ClassLoader.getSystemResources(file));
    try (var ours = copies.get(copies.size() - 1).openStream()) {
      MethodHandles.privateLookupIn(neighbour, MethodHandles.lookup()).defineClass(ours.readAllBytes());
    }
  }

  static Object get(Object owner, String name) throws ReflectiveOperationException {
    return field(owner, name).get(owner);
  }

  static void set(Object owner, String name, Object value) throws ReflectiveOperationException {
    field(owner, name).set(owner, value);
  }

  private static Field field(Object owner, String name) throws NoSuchFieldException {
    for (Class<?> type = owner.getClass(); type != null; type = type.getSuperclass()) {
      for (Field field : type.getDeclaredFields()) {
        if (field.getName().equals(name)) {
          field.setAccessible(true);
          return field;
        }
      }
    }
    throw new NoSuchFieldException(owner.getClass().getName() + "." + name);
  }
}
