import org.apache.hadoop.thirdparty.protobuf.DescriptorProtos.FileDescriptorSet;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FileDescriptor;

/** Writes the schemas of the named protoc-generated classes to stdout, as a FileDescriptorSet. */
public final class DumpDescriptors {
    public static void main(String[] classes) throws Exception {
        FileDescriptorSet.Builder set = FileDescriptorSet.newBuilder();
        for (String name : classes) {
            Object file = Class.forName(name).getMethod("getDescriptor").invoke(null);
            set.addFile(((FileDescriptor) file).toProto());
        }
        set.build().writeTo(System.out);
        System.out.flush();
    }
}
