package wlac;

import java.nio.file.Paths;
import org.omegat.core.Core;
import org.omegat.core.CoreEvents;
import org.omegat.core.events.IApplicationEventListener;
import org.omegat.util.StaticUtils;

/** The entry point that MANIFEST.MF names. */
public final class Plugin implements IApplicationEventListener {
    private static final Plugin INSTANCE = new Plugin();

    private ConfirmationListener confirmationListener;

    private Plugin() {}

    public static void loadPlugins() {
        CoreEvents.registerApplicationEventListener(INSTANCE);
    }

    public static void unloadPlugins() {
        CoreEvents.unregisterApplicationEventListener(INSTANCE);
        INSTANCE.onApplicationShutdown();
    }

    @Override
    public void onApplicationStartup() {
        if (Core.getEditor() == null || Core.getEditor().getAutoCompleter() == null) {
            return; // console mode
        }
        Settings settings = new Settings(Paths.get(StaticUtils.getConfigDir(), "wlac.properties"));
        ServerConnection server = new ServerConnection(settings);
        Core.getEditor().getAutoCompleter().addView(new CompletionView(new CompletionClient(server), settings));
        confirmationListener = new ConfirmationListener(new ConfirmationQueue(server), settings);
        CoreEvents.registerEntryEventListener(confirmationListener);
        CoreEvents.registerProjectChangeListener(confirmationListener);
        VersionAdapter.addSettingsPage(settings, server);
    }

    @Override
    public void onApplicationShutdown() {
        if (confirmationListener != null) {
            CoreEvents.unregisterEntryEventListener(confirmationListener);
            CoreEvents.unregisterProjectChangeListener(confirmationListener);
            confirmationListener.close();
            confirmationListener = null;
        }
    }
}
