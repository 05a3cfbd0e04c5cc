import java.io.File;
import java.io.IOException;
import org.apache.hadoop.fs.LocalDirAllocator;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.ShuffleHandler;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryLocalPathHandler;

/** Stock's shuffle without the rest of a NodeManager, for the one application in test.app-dir. */
public class StockShuffle {
  public static void main(String[] args) throws Exception {
    JobConf conf = new JobConf();
    File app = new File(conf.get("test.app-dir"));
    File user = app.getParentFile().getParentFile();
    conf.set("test.local-dirs", user.getParentFile().getParent());
    LocalDirAllocator folders = new LocalDirAllocator("test.local-dirs");

    ShuffleHandler handler = new ShuffleHandler();
    handler.setAuxiliaryLocalPathHandler(new AuxiliaryLocalPathHandler() {
      public Path getLocalPathForRead(String path) throws IOException {
        return folders.getLocalPathToRead(path, conf);
      }

      public Iterable<Path> getAllLocalPathsForRead(String path) throws IOException {
        return folders.getAllLocalPathsToRead(path, conf);
      }

      public Path getLocalPathForWrite(String path) throws IOException {
        return folders.getLocalPathForWrite(path, conf);
      }

      public Path getLocalPathForWrite(String path, long size) throws IOException {
        return folders.getLocalPathForWrite(path, size, conf);
      }
    });
    handler.init(conf);
    handler.start();
    handler.initializeApplication(new ApplicationInitializationContext(
        user.getName(), ApplicationId.fromString(app.getName()),
        ShuffleHandler.serializeServiceData(
            new Token<>(new byte[1], conf.get("test.key").getBytes(), new Text(), new Text()))));
    System.out.println("Port " + ShuffleHandler.deserializeMetaData(handler.getMetaData()) + " is ready");
    Thread.sleep(Long.MAX_VALUE);
  }
}
