package labdeck.scheduler;

import io.netty.bootstrap.ChannelInitializerExtension;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelOutboundHandlerAdapter;
import io.netty.channel.ChannelPromise;
import io.netty.channel.ServerChannel;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;

/** xxl-job binds every interface and has no setting for it. This Netty hook rewrites the bind. */
public final class LoopbackOnly extends ChannelInitializerExtension {
    static void install() {
        System.setProperty(EXTENSIONS_SYSTEM_PROPERTY, "serviceload");
    }

    @Override
    public void postInitializeServerListenerChannel(ServerChannel listener) {
        listener.pipeline().addFirst(new ChannelOutboundHandlerAdapter() {
            @Override
            public void bind(ChannelHandlerContext context, SocketAddress asked, ChannelPromise promise) {
                int port = ((InetSocketAddress) asked).getPort();
                context.bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), promise);
            }
        });
    }
}
